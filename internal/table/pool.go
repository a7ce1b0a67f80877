package table

// IndexPool shares memory among the key indexes of a process. A nil pool has no limit.
type IndexPool struct{}
