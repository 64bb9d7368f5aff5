-- Applies a group of batches, each whole or not at all. It follows
-- redis_incarnation.lua, and redis_plan.go writes its plan.

local log, channel, plan = KEYS[2], ARGV[7], cjson.decode(ARGV[8])
local operands = 8

-- Whatever could fail is tried here, before the first write of any batch.
refusal = denied('GETRANGE', meta, 0, 0) or denied('PTTL', meta) or denied('SET', meta, '') or denied('DEL', meta)
  or denied('ZADD', meta, 0, '') or denied('ZREM', meta, '') or denied('ZREMRANGEBYLEX', meta, '-', '+')
  or denied('XADD', log, '*', '', '') or denied('XREVRANGE', log, '+', '-') or denied('XTRIM', log, 'MINID', 0)
  or denied('XDEL', log, 0) or denied('PUBLISH', channel, '') or denied('TYPE', meta)
if refusal then return refusal end
for _, number in ipairs(plan.indexes) do
  local kind = call('TYPE', KEYS[number]).ok
  if kind ~= 'zset' and kind ~= 'none' then
    return redis.error_reply('WRONGTYPE ' .. KEYS[number] .. ' is not a sorted set')
  end
end
local logLength = call('XLEN', log)

-- Also for a repeat or a probe, so that WAIT has a write to wait for.
countWrite()

-- head returns an entry's version, and enough of its value for a count or a
-- holder. A key of another type gets a version that matches none.
local function head(key)
  local start = redis.pcall('GETRANGE', key, '0', '40')
  if start == '' then return '', '' end
  if type(start) ~= 'string' then return '?', '' end
  return string.sub(start, 1, 8), string.sub(start, 9)
end

local function count(key)
  local _, value = head(key)
  return tonumber(string.match(value, '^%d+$')) or 0
end

-- A guard ends its batch by returning the result.
local step, claimed, claims = {}, {}, 0

function step.witness(key, version)
  if head(key) == version then return 'repeated' end
end

function step.incarnation(_, required)
  if required ~= incarnation then return 'incarnation' end
end

function step.version(key, version)
  if head(key) ~= version then return 'conflict' end
end

function step.lease(key, holder)
  local version, value = head(key)
  if version ~= '' and value ~= holder then return 'conflict' end
end

function step.claim(key, entry, life)
  if not call('SET', key, entry, 'NX', 'PX', life) then return 'conflict' end
  claims = claims + 1
  claimed[claims] = key
end

function step.room(_, longest)
  if logLength >= tonumber(longest) then return 'full' end
end

function step.limit(key, highest)
  if count(key) > tonumber(highest) then return 'limit' end
end

-- The writes follow every guard, and cannot fail.

function step.put(key, entry, life) call('SET', key, entry, 'PX', life) end

function step.delete(key) call('DEL', key) end

function step.add(key, version, delta, life)
  local sum = math.max(0, count(key) + delta)
  call('SET', key, version .. digits(sum), 'PX', digits(math.max(call('PTTL', key), tonumber(life))))
end

function step.insert(index, member) call('ZADD', index, '0', member) end

function step.remove(index, member) call('ZREM', index, member) end

function step.trim(index, before) call('ZREMRANGEBYLEX', index, '-', '(' .. before) end

function step.append(_, value)
  call('XADD', log, '*', 'v', value)
  logLength = logLength + 1
end

function step.trimlog(_, through)
  local last = call('XREVRANGE', log, through, '-', 'COUNT', '1')[1]
  if last then
    -- Only XDEL records in the stream how far it has been trimmed.
    logLength = logLength - call('XTRIM', log, 'MINID', last[1]) - call('XDEL', log, last[1])
  end
end

function step.announce(_, key) call('PUBLISH', channel, key) end

local function apply(batch)
  local keys, args = KEYS, ARGV
  claims = 0
  for i = 1, #batch, 3 do
    local at = operands + batch[i + 2]
    local result = step[batch[i]](keys[batch[i + 1]], args[at], args[at + 1], args[at + 2])
    if result then
      -- These were absent, and nobody has seen them.
      for claim = 1, claims do call('DEL', claimed[claim]) end
      return result
    end
  end
  return 'applied'
end

local reply = {incarnation, digits(writes)}
for i, batch in ipairs(plan.batches) do reply[i + 2] = apply(batch) end
for _, number in ipairs(plan.indexes) do call('PEXPIRE', KEYS[number], digits(keep)) end
return reply
