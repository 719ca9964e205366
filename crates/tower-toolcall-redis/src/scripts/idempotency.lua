-- Fields: fingerprint, and either owner and lease_end, or outcome.
local operation, owner, lease, keep, text = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local is_abandoned = record and not record.outcome and tonumber(record.lease_end) <= now

if operation == 'claim' then
    if not record then
        save(keep, 'fingerprint', text, 'owner', owner, 'lease_end', from_now(lease))
        return { 'new', '' }
    elseif record.fingerprint ~= text then
        return { 'conflict', '' }
    elseif record.outcome then
        return { 'finished', record.outcome }
    end
    return { is_abandoned and 'abandoned' or 'running', '' }
end

if operation == 'take_over' then
    if not is_abandoned then
        return 0
    end
elseif not record or record.owner ~= owner then
    return 0
end

if operation == 'release' then
    return redis.call('DEL', key)
end

-- A full server lets a script go on once it has deleted, so a write that has its key gets to store its outcome.
redis.call('HDEL', key, 'owner', 'lease_end')
if operation == 'finish' then
    save(keep, 'outcome', text)
else
    save(keep, 'owner', owner, 'lease_end', from_now(lease))
end
return 1
