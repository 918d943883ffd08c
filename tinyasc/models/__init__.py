"""SimPF and the architectures, in Keras."""
