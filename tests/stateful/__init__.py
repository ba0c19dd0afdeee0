"""Random sequences of user operations, judged after each sync against a simple model of the rules.

operations.py   what a user can do. A new feature adds its operations here
model.py        the records, and what the rules say a sync must leave behind
logins.py       the model of a Registry's versions and stages
invariants.py   the checks after each sync
inventory.py    the checks after each scan
world.py        the real installation, cluster and Harbor
snapshot.py     what the cluster and Harbor hold, in the model's short names
sequences.py    drawing, replaying and shortening a sequence
"""
