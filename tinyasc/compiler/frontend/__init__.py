"""The C around the network: 16-bit PCM to log-mel, and logits to labels."""
