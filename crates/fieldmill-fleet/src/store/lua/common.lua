-- The start of every script. ARGV[1] is the namespace.
local ns = ARGV[1]

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua would write a large number with an exponent.
local function add(key, field, amount)
  return redis.call('HINCRBY', key, field, string.format('%.0f', amount))
end

local function is_alive(worker)
  return tonumber(redis.call('ZSCORE', ns .. ':workers', worker) or 0) > now_ms()
end
