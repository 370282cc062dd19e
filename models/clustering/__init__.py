"""The CF-tree, k-means, TwoStep, and the indices that judge a clustering."""
