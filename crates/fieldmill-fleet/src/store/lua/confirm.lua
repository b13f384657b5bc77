-- Counts documents that the broker has confirmed. A key, revision and digest for each start at ARGV[4].
for i = 4, #ARGV, 3 do track(ARGV[i], ARGV[i + 1], ARGV[i + 2]) end
write_counts()
