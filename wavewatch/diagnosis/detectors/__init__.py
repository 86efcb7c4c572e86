"""One module for each check. See `detection.py`.

A trigger that reads a gauge has every pulse decoded whole, which is expensive. While only gauges change, a
check runs again every 30 s. A node's summary names jobs only with `jobs_sentence`, which other owners' views
leave out. A test needs no server: see `test_gpu_unresponsive.py`.
"""
