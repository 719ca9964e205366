-- Fields: fingerprint, and either owner and lease_end, or outcome. It gives a word, and the details that go with it.
local operation, owner, lease, keep, text = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local may_evict, may_lack_file = ARGV[6] == '1', ARGV[7] == '1'
local is_abandoned = record and not record.outcome and tonumber(record.lease_end) <= now

-- A release can overtake the claim that it undoes. It then leaves its number in KEYS[2], to stop earlier requests.
local released, number, KEEP_RELEASED = KEYS[2], ARGV[8], 60 * 60 * 1000

local function refusal()
    local policy = not may_evict and info('memory', '\nmaxmemory_policy:(%S+)')
    local evicts = policy and policy ~= 'noeviction'
    local lacks_file = not may_lack_file and info('persistence', '\naof_enabled:(%d)') == '0'
    if evicts or lacks_file then
        return { 'unsafe', { evicts and policy or false, lacks_file and 1 or 0 } }
    end
end

if operation == 'claim' or operation == 'peek' then
    if not record and operation == 'peek' then
        return { 'unchanged', '' }
    elseif not record then
        if tonumber(redis.call('GET', released) or 0) > tonumber(number) then
            return redis.error_reply('ERR this claim was released before it arrived')
        end
        local refused = refusal()
        if refused then
            return refused
        end
        save(keep, 'fingerprint', text, 'owner', owner, 'lease_end', from_now(lease))
        return { 'held', primary() }
    elseif record.fingerprint ~= text then
        return { 'conflict', '' }
    elseif record.outcome then
        return { 'finished', record.outcome }
    end
    return { is_abandoned and 'abandoned' or 'running', '' }
end

if operation == 'take_over' then
    local refused = not is_abandoned and { 'unchanged', '' } or refusal()
    if refused then
        return refused
    end
elseif not record or record.owner ~= owner then
    if operation == 'release' then
        -- A full server refuses this, and the claim too.
        redis.pcall('SET', released, number, 'PX', KEEP_RELEASED)
    end
    return { 'unchanged', '' }
end

if operation == 'release' then
    redis.call('DEL', key)
    return { 'ended', '' }
end

-- A full server lets a script go on once it has deleted, so a write that has its key gets to store its outcome.
redis.call('HDEL', key, 'owner', 'lease_end')
if operation == 'finish' then
    save(keep, 'outcome', text)
    return { 'ended', '' }
end
save(keep, 'owner', owner, 'lease_end', from_now(lease))
if operation == 'renew' and lease == 0 then
    return { 'ended', '' }
end
return { 'held', primary() }
