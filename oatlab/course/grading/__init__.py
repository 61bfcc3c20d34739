"""From a folder of submissions to a gradebook. Start reading at `batch.py`.

Nothing is imported here, since each student's process imports this package too.
"""
