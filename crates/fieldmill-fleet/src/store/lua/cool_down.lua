-- Holds every worker back from the model ARGV[2] for ARGV[3] milliseconds.
redis.call('ZREMRANGEBYSCORE', ns .. ':cool-downs', 0, now_ms())
redis.call('ZADD', ns .. ':cool-downs', 'GT', now_ms() + ARGV[3], ARGV[2])
