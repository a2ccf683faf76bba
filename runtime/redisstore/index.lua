-- Acts on the sets that index.go describes. ARGV[1] is move or take.
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.pcall('PERSIST', KEYS[1]) -- so that a full server allows the rest, as in record.lua

-- KEYS are an operation's two sets. ARGV are the entry to remove, the entry to add,
-- the number of its set and its delay. Either entry may be empty. Returns the new
-- entry's score, negated if it was there already.
if ARGV[1] == 'move' then
  local score = now + ARGV[5]
  if ARGV[3] ~= '' and redis.call('ZADD', KEYS[tonumber(ARGV[4])], score, ARGV[3]) == 0 then
    score = -score
  end
  if ARGV[2] ~= '' and ARGV[2] ~= ARGV[3] then
    redis.call('ZREM', KEYS[1], ARGV[2])
    redis.call('ZREM', KEYS[2], ARGV[2])
  end
  return score
end

-- ARGV are a limit and a delay. Puts off the entries that have been due the longest,
-- and returns for each the number of its set, its member and the score that it had.
local due = {}
for set, key in ipairs(KEYS) do
  local found = redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[2], 'WITHSCORES')
  for i = 1, #found, 2 do
    due[#due + 1] = {set, found[i], tonumber(found[i + 1])}
  end
end
table.sort(due, function(a, b) return a[3] < b[3] end)
local taken = {}
for i = 1, math.min(#due, tonumber(ARGV[2])) do
  redis.call('ZADD', KEYS[due[i][1]], now + ARGV[3], due[i][2])
  taken[i] = due[i]
end
return taken
