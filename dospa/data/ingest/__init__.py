"""From people's files to a store, in five steps.

All but the second run as tasks, so that no process holds the whole data set.

1. `parsing` and `readers` take a file, or a range of one. They write the cells to a temporary file,
   and profile each column.
2. `content` infers the schema and the classes, and chooses the layout and the split.
3. `sorting` encodes a parsed file's cells by the schema, and sorts them by position.
4. `survey` checks a block, which is one range of each sorted file. The digests make the identity.
5. `importing` writes each block.
"""
