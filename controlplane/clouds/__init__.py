"""Logins to AWS, Google Cloud and Azure, for clusters and registries alike, and the client of Vault."""
