-- One record is one hash, KEYS[1]. ARGV[1] is get, swap or renew.
-- The reply is strings: "1" if a write was applied, the time in Unix
-- milliseconds, and then the record if it was read and exists.
-- Revisions and owners are compared as text, because Lua's numbers would round them.
local key, verb = KEYS[1], ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function text(ms) return string.format('%.0f', ms) end

if verb == 'renew' then -- owner, lease
  local held = redis.call('HMGET', key, 'state', 'owner')
  if held[1] ~= 'processing' or held[2] ~= ARGV[2] then
    return {'0', text(now)}
  end
  redis.call('HSET', key, 'expires_at', text(now + ARGV[3]))
  return {'1', text(now)}
end

local revision = redis.call('HGET', key, 'revision') or '0'

if verb == 'swap' and revision == ARGV[2] then -- expect, ttl, created_at, then the fields
  local state, expires = ARGV[5], text(now + ARGV[3])
  redis.call('HSET', key,
    'state', state, 'revision', ARGV[6], 'owner', ARGV[7], 'operation', ARGV[8], 'request_hash', ARGV[9],
    'label', ARGV[10], 'status', ARGV[11], 'body', ARGV[12], 'detail', ARGV[13],
    'created_at', ARGV[4] == '0' and text(now) or ARGV[4], 'updated_at', text(now), 'expires_at', expires)
  if state == 'processing' or state == 'unknown' then
    if revision ~= '0' then redis.call('PERSIST', key) end
  else
    redis.call('PEXPIREAT', key, expires)
  end
  return {'1', text(now)}
end

if revision == '0' then
  return {'0', text(now)}
end
return {'0', text(now), unpack(redis.call('HMGET', key,
  'state', 'revision', 'owner', 'operation', 'request_hash', 'label', 'status', 'body', 'detail',
  'created_at', 'updated_at', 'expires_at'))}
