-- Gives the batch ARGV[2]'s fields, and how many submits are open and how many broke off.
if redis.call('EXISTS', ns .. ':epoch') == 0 then return redis.error_reply('RECOVERING now') end
local meta, now = ns .. ':batch:' .. ARGV[2], now_ms()
local submits = meta .. ':submits'
return { redis.call('HGETALL', meta), redis.call('ZCOUNT', submits, now + 1, '+inf'), redis.call('ZCOUNT', submits, 0, now) }
