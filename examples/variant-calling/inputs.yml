samples: [ash, birch, cedar]
