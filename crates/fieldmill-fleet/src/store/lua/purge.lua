-- Marks the dead letters of the jobs from ARGV[4] on as purged.
for i = 4, #ARGV do
  local record = redis.call('HGET', jobs, ARGV[i])
  if record and string.match(record, '^[DF]') then
    redis.call('HSET', jobs, ARGV[i], string.lower(string.sub(record, 1, 1)) .. string.sub(record, 2))
  end
end
