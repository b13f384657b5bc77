-- Counts documents that the broker has confirmed. A key, revision and digest for each start at ARGV[4].
local count = 0
for i = 4, #ARGV, 3 do
  local _, is_new = track(ARGV[i], tonumber(ARGV[i + 1]), ARGV[i + 2])
  if is_new then count = count + 1 end
end
if count > 0 then add_pending(count) end
return count
