-- A picture is known by the digest of its file. A set of classes is a bit for each class's id.
-- A row with `first` and `last` holds in those versions and all between. NULL: in the latest too.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
-- Each embedder's network, each version's fit, each site's sums, and the latest version's
-- scatter and usual images.
CREATE TABLE blobs (name TEXT, start INT, content BLOB, PRIMARY KEY (name, start));
CREATE TABLE versions (number INTEGER PRIMARY KEY, record TEXT);
CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT UNIQUE);
CREATE TABLE embedders (id INTEGER PRIMARY KEY, description TEXT);
CREATE TABLE pictures (digest TEXT PRIMARY KEY, source TEXT) WITHOUT ROWID;
CREATE TABLE files (path BLOB, digest TEXT, stamp TEXT, UNIQUE (path, digest));
-- The likeness is a digest of the pixels, and `copies` a number that a picture's copies share.
CREATE TABLE embeddings (
    id INTEGER PRIMARY KEY, digest TEXT, embedder INT, likeness BLOB, outline BLOB, copies INT
);
CREATE TABLE features (id INTEGER PRIMARY KEY, row BLOB);
CREATE TABLE labels (
    digest TEXT, first INT, last INT, positive BLOB, known BLOB, grouping TEXT, split TEXT,
    PRIMARY KEY (digest, first)
) WITHOUT ROWID;
-- What each table or folder said when it was last read.
CREATE TABLE statements (
    origin TEXT, digest TEXT, positive BLOB, known BLOB, PRIMARY KEY (origin, digest)
) WITHOUT ROWID;
CREATE TABLE sites (first INT, last INT, record TEXT);
