-- Fields: owed, the calls yet to be earned back, as of the time at. It gives the wait, or 0 for a call it admits.
local interval, burst = tonumber(ARGV[1]), tonumber(ARGV[2])

local owed = 0
if record then
    owed = math.max(record.owed - math.max(now - record.at, 0) / interval, 0)
end
if owed + 1 > burst then
    return math.ceil((owed + 1 - burst) * interval)
end

save(math.ceil((owed + 1) * interval), 'owed', string.format('%.17g', owed + 1), 'at', from_now(0))
return 0
