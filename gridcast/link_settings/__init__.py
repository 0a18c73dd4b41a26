"""The site file's links, under `[service]`. Reading them imports no protocol's library."""
