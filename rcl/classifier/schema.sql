-- A picture is known by the digest of its file. A set of classes is a bit for each class's id.
-- A row with `first` and `last` holds in those versions and all between. NULL: in the latest too.
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
-- Each embedder's network and its graph for ONNX Runtime, each version's fit, each site's sums,
-- and the latest version's scatter and usual images.
CREATE TABLE IF NOT EXISTS blobs (name TEXT, start INT, content BLOB, PRIMARY KEY (name, start));
CREATE TABLE IF NOT EXISTS versions (number INTEGER PRIMARY KEY, record TEXT);
CREATE TABLE IF NOT EXISTS classes (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS embedders (id INTEGER PRIMARY KEY, description TEXT);
CREATE TABLE IF NOT EXISTS pictures (digest TEXT PRIMARY KEY, source TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS files (path BLOB, digest TEXT, stamp TEXT, UNIQUE (path, digest));
-- The likeness is a digest of the pixels, and `copies` a number that a picture's copies share.
CREATE TABLE IF NOT EXISTS embeddings (
    id INTEGER PRIMARY KEY, digest TEXT, embedder INT, likeness BLOB, outline BLOB, copies INT
);
CREATE TABLE IF NOT EXISTS features (id INTEGER PRIMARY KEY, row BLOB);
-- Of a multi-label model. The grid comes last, so that the poolings are read without it.
CREATE TABLE IF NOT EXISTS patches (id INTEGER PRIMARY KEY, poolings BLOB, grid BLOB);
-- The direction of each class's name or description.
CREATE TABLE IF NOT EXISTS texts (embedder INT, text TEXT, row BLOB, PRIMARY KEY (embedder, text));
CREATE TABLE IF NOT EXISTS labels (
    digest TEXT, first INT, last INT, positive BLOB, known BLOB, grouping TEXT, split TEXT,
    PRIMARY KEY (digest, first)
) WITHOUT ROWID;
-- What each table or folder said when it was last read.
CREATE TABLE IF NOT EXISTS statements (
    origin TEXT, digest TEXT, positive BLOB, known BLOB, PRIMARY KEY (origin, digest)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sites (first INT, last INT, record TEXT);
