"""The tables, peers and measurements that the commands of `benchmarks` are made of."""
