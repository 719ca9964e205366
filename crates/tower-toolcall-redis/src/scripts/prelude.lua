-- Every record is one hash, with an expiry and the version of its format.
local VERSION = '1'
local key = KEYS[1]

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local fields = redis.call('HGETALL', key)
local record = nil
if #fields > 0 then
    record = {}
    for i = 1, #fields, 2 do
        record[fields[i]] = fields[i + 1]
    end
    if record.version ~= VERSION then
        return redis.error_reply('ERR ' .. key .. ' has format version ' .. (record.version or 'none')
            .. ', and this release of tower-toolcall-redis reads version ' .. VERSION)
    end
end

local function save(keep, ...)
    redis.call('HSET', key, 'version', VERSION, ...)
    redis.call('PEXPIRE', key, string.format('%d', math.max(keep, 1)))
end

local function from_now(duration)
    return string.format('%d', now + duration)
end

