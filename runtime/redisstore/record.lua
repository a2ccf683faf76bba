-- Acts on the record in KEYS[1], whose layout value.go gives. ARGV[1] is get,
-- swap or renew. A write that is applied returns the time in Unix milliseconds.
-- Otherwise the reply is a list: the time, and the record if it was read and exists.
local key, verb = KEYS[1], ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if verb == 'renew' then -- owner, lease
  local head = redis.call('GETRANGE', key, 0, 17)
  if head:sub(2, 2) ~= 'p' or head:sub(11, 18) ~= ARGV[2] then
    return {now}
  end
  redis.call('SETRANGE', key, 34, struct.pack('>i8', now + ARGV[3]))
  return now
end

local old = redis.call('GET', key)

-- expected revision (empty for none), ttl, and the new value, whose times are filled in here
if verb == 'swap' and (old and old:sub(3, 10) or '') == ARGV[2] then
  local new = ARGV[4]
  local state, created = new:sub(2, 2), struct.unpack('>i8', new, 19)
  new = new:sub(1, 18) .. struct.pack('>i8i8i8', created == 0 and now or created, now, now + ARGV[3]) .. new:sub(43)
  local partial = state == 'r' and tonumber(ARGV[3]) > 200 * 366 * 86400000
  if state == 'p' or state == 'u' or partial then
    redis.call('SET', key, new)
  elseif tonumber(ARGV[3]) > 0 then
    redis.call('SET', key, new, 'PX', ARGV[3])
  else
    redis.call('DEL', key)
  end
  return now
end

return {now, old or nil}
