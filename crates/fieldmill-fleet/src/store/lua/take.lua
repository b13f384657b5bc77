-- Takes from the fleet's limits for the model ARGV[2], all or nothing. ARGV[3] to ARGV[5] are the burst and the time
-- that the requests and the tokens are worth, in microseconds. If the calls in flight are limited, a ticket and that
-- limit follow. Gives the microseconds to wait, or 0.
local limit, burst = ns .. ':limit:' .. ARGV[2], tonumber(ARGV[3])
local time = redis.call('TIME')
local now, wait = time[1] * 1e6 + time[2], 0

-- Each limit is the time until which it is spent. A call larger than the burst needs only an empty account, and
-- leaves a debt, so small calls cannot starve it.
local names, spent_until = { 'requests', 'tokens' }, redis.call('HMGET', limit, 'requests', 'tokens')
for i = 1, 2 do
  local worth = tonumber(ARGV[3 + i])
  spent_until[i] = math.max(tonumber(spent_until[i] or 0), now)
  if worth > 0 then wait = math.max(wait, spent_until[i] + math.min(worth, burst) - burst - now) end
end
if wait > 0 then return wait end

local ticket, places = ARGV[6], limit .. ':places'
if ticket and redis.call('SISMEMBER', places, ticket) == 0 then
  if redis.call('SCARD', places) >= tonumber(ARGV[7]) then
    -- Looking at a few holders each time is enough to find those of dead workers soon.
    for _, holder in ipairs(redis.call('SRANDMEMBER', places, 4)) do
      if not is_alive(string.match(holder, '^%S+')) then redis.call('SREM', places, holder) end
    end
    return 5000
  end
  redis.call('SADD', places, ticket)
end
for i = 1, 2 do redis.call('HSET', limit, names[i], string.format('%.0f', spent_until[i] + ARGV[3 + i])) end
redis.call('EXPIRE', limit, 3600)
return 0
