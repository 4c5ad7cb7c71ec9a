"""From values to bytes and back. No code is stored, and nothing is imported because a record names it.

A value is saved in three stages, and read by undoing them:

1. `plain` turns it into a *plain tree* of lists, dicts and scalars. `converters` take standard and registered
   types apart, and `classes` the app's models and dataclasses. `class_lookup` finds such a class again.
2. `patches` gives what changed since the tree before, and `dedup` shortens writes that repeat the state.
   `fingerprints` tell cheaply which values need not be encoded at all.
3. `envelope` compresses the record's MessagePack, encrypts it if there is a key, and adds a checksum.

Between steps, `stored_values` holds the trees packed, and `message_lists` makes a chat from them quickly.
Beside that, `as_json` gives plain trees as strict JSON, and `copies` copies all that a saver would keep.
"""
