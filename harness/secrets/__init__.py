"""Finding secrets, and keeping them out of everything that is stored or shown.

Start with `scrubber`, which uses the rest:

- finding one: `detection` by its name or look, `places` by the text around it, `fields` by the entry of a
  dict or file that holds it;
- finding its copies: `encodings` when it is escaped, encoded or masked, `chunks` when a stream has split it;
- writing it: `marks` are what stands in its place, and `rekeying` makes a replay write the recording's marks.

`options` and `audit` are the first and the last step of `record`.
"""
