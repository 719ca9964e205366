-- Fields: revision, state, pause, and ends, the end of the pause or of the probe's lease.
local KEEP = 24 * 60 * 60 * 1000
local expected, revision, state, remaining, pause = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5]

if revision and (not record or record.revision == expected) then
    save(KEEP, 'revision', revision, 'state', state, 'ends', from_now(remaining), 'pause', pause)
    return { revision, state, remaining, pause }
elseif not record then
    return false
end

-- It lives for as long as a replica follows it, and nearly every poll writes nothing.
if redis.call('PTTL', key) < KEEP / 2 then
    redis.call('PEXPIRE', key, KEEP)
end
return { record.revision, record.state, math.max(record.ends - now, 0), record.pause }
