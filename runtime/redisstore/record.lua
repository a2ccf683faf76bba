-- Acts on the record in KEYS[1], whose layout value.go gives. ARGV[1] is get,
-- swap, renew or reserve. A write that is applied returns the time in Unix milliseconds.
-- Otherwise the reply is a list: the time, and the record if it was read and exists.
local key, verb = KEYS[1], ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A full server refuses a script's first write if that needs memory, and no later one. Work
-- that has begun must go on, for only that frees memory. Its record has no expiry to remove.
local function allowWrites() redis.pcall('PERSIST', key) end

if verb == 'renew' then -- owner, lease
  local head = redis.call('GETRANGE', key, 0, 17)
  if head:sub(2, 2) ~= 'p' or head:sub(11, 18) ~= ARGV[2] then
    return {now}
  end
  allowWrites()
  redis.call('SETRANGE', key, 34, struct.pack('>i8', now + ARGV[3]))
  return now
end

local old = redis.call('GET', key)
if verb ~= 'get' and old and old:find('^.[pqu]') then
  allowWrites()
end

-- revision, and for how long. The reply is the record as it was.
if verb == 'reserve' and old and old:sub(3, 10) == ARGV[2] and struct.unpack('>i8', old, 35) <= now then
  redis.call('SETRANGE', key, 34, struct.pack('>i8', now + ARGV[3]))
end

-- expected revision (empty for none), ttl, the new value, whose times are filled in here,
-- and perhaps a deadline. KEYS[2] and KEYS[3], if given, are the sets that index.go describes.
if verb == 'swap' and (old and old:sub(3, 10) or '') == ARGV[2] then
  if ARGV[5] and now >= tonumber(ARGV[5]) then
    return redis.error_reply('ERR the write came too long after its index entry, or the clocks of the nodes differ')
  end
  local new = ARGV[4]
  local state, created = new:sub(2, 2), struct.unpack('>i8', new, 19)
  new = new:sub(1, 18) .. struct.pack('>i8i8i8', created == 0 and now or created, now, now + ARGV[3]) .. new:sub(43)
  local open = state == 'p' or state == 'q' or state == 'u'
  local forever = tonumber(ARGV[3]) > 200 * 366 * 86400000
  if KEYS[2] then -- first, so that a refused command leaves no record without its entry
    if open and not forever then
      redis.call('ZADD', KEYS[state == 'q' and 2 or 3], now + ARGV[3], new:sub(3, 10) .. key)
    end
    if old and ARGV[2] ~= new:sub(3, 10) then
      redis.call('ZREM', KEYS[old:sub(2, 2) == 'q' and 2 or 3], ARGV[2] .. key)
    end
  end
  if open or state == 'r' and forever then
    redis.call('SET', key, new)
  elseif tonumber(ARGV[3]) > 0 then
    redis.call('SET', key, new, 'PX', ARGV[3])
  else
    redis.call('DEL', key)
  end
  return now
end

return {now, old or nil}
