"""From the incidents and endings of a job's logs to the verdict on it.

Each log becomes a timeline (`timeline.py`), and that a list of runs (`runs.py`) with their failures
(`evidence.py`). `verdict.py` then asks `fate.py` and `lead.py` about the runs of all logs.
"""
