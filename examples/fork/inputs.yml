seeds: [1, 2, 3]
