-- Takes or renews the right to recover, for the holder ARGV[2] and ARGV[3] milliseconds. ARGV[4] is 1 for a renewal,
-- which fails if the lock is gone: Redis may have lost what was recovered so far.
local holder = redis.call('GET', ns .. ':recovery')
if redis.call('EXISTS', ns .. ':epoch') == 1 then return 'recovered' end
if holder ~= ARGV[2] and (holder or ARGV[4] == '1') then return 'busy' end
redis.call('SET', ns .. ':recovery', ARGV[2], 'PX', ARGV[3])
return 'held'
