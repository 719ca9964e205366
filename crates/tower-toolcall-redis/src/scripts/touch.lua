-- A write that changes nothing, for WAIT to count from. It gives 0 unless this is the primary that ARGV[1] names.
if not record or primary()[1] ~= ARGV[1] then
    return 0
end
redis.call('HSET', key, 'version', VERSION)
return 1
