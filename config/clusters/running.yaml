# chainsweep run FILE --cluster running.yaml
# A Dask scheduler that is already running. Its workers need this version of chainsweep,
# and must see the results folder under the same path.
address: tls://127.0.0.1:8786
# Paths are relative to this file. Without them, Dask's own configuration supplies the keys.
# tls_ca_file: ca.pem
# tls_cert: client.pem
# tls_key: client.key
