-- Names this namespace's line of history. Every script that writes begins with this.

local call, meta = redis.call, KEYS[1]
local format, knownIncarnation, knownWrites = ARGV[1], ARGV[2], tonumber(ARGV[3])
local freshEpoch, vetDue, leastKeep = ARGV[4], ARGV[5] == '1', tonumber(ARGV[6])

local function field(info, name)
  local _, colon = string.find(info, '\n' .. name .. ':', 1, true)
  return string.match(info, '^[^\r]*', colon + 1)
end

-- Lua would write a large number with an exponent.
local function digits(number) return string.format('%d', number) end

-- A script that fails is not rolled back, so permissions are asked for before any write.
local function denied(command, ...)
  if not redis.acl_check_cmd(command, ...) then
    return redis.error_reply('NOPERM this user may not run ' .. command)
  end
end

local info = call('INFO', 'server', 'replication')
if field(info, 'role') ~= 'master' then
  return redis.error_reply('READONLY this server is not a master')
end

-- The run id changes at a restart, the replication id at a promotion, and the epoch with the data.
local server = string.sub(redis.sha1hex(field(info, 'run_id') .. field(info, 'master_replid')), 1, 16) .. '.'
local stored = call('HMGET', meta, 'format', 'epoch', 'writes', 'keep')
if stored[1] and stored[1] ~= format then
  return redis.error_reply('FORMAT ' .. stored[1])
end
local epoch, writes, keep = stored[2], tonumber(stored[3]) or 0, math.max(tonumber(stored[4]) or 0, leastKeep)

local wentBack = writes < knownWrites and string.sub(knownIncarnation, 1, #server) == server
local renewed = wentBack or not epoch
if renewed then
  -- Counting on from the clock puts this epoch ahead of any snapshot, and of what any client has seen.
  local now = call('TIME')
  epoch, writes = freshEpoch, math.max(now[1] * 1e6 + now[2], knownWrites)
end
local incarnation = server .. epoch

if vetDue or incarnation ~= knownIncarnation then
  local memory = call('INFO', 'memory')
  local policy = field(memory, 'maxmemory_policy')
  if policy ~= 'noeviction' and field(memory, 'maxmemory') ~= '0' then
    return redis.error_reply('EVICTS ' .. policy)
  end
end

local refusal = denied('HSET', meta, '', '') or denied('PEXPIRE', meta, 1)
if refusal then return refusal end

local function countWrite()
  writes = writes + 1
  call('HSET', meta, 'format', format, 'epoch', epoch, 'writes', digits(writes), 'keep', digits(keep))
  call('PEXPIRE', meta, digits(keep))
end

if renewed then countWrite() end
