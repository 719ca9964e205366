-- What the server says of itself. Asked inside the script, it is true of the node and the moment of the write.

-- The answer to a command, or nothing if the server or the user's ACL refuses it.
local function ask(...)
    local answer = redis.pcall(...)
    return type(answer) ~= 'table' and answer or nil
end

local function info(section, pattern)
    return (ask('INFO', section) or ''):match(pattern)
end

-- The primary's id, and the two numbers of a `Sighting`.
local function primary()
    local text = ask('INFO', 'replication') or ''
    local id = text:match('\nmaster_replid:(%x+)')
    if not id then
        -- In a script, WAIT does not block.
        return { ask('CLUSTER', 'MYID') or '', ask('WAIT', 0, 0) or 0, 0 }
    end
    local _, online = text:gsub(',state=online,', '')
    -- A backup or a promotion leaves a backlog too, but only a replica sends PSYNC.
    local has_backlog = online == 0 and text:find('\nrepl_backlog_active:1')
    return { id, online, has_backlog and info('commandstats', '\ncmdstat_psync:calls=(%d+)') or 0 }
end

