package table

import "strconv"

// Unit names one shard of a table as something that a node of a cluster holds.
func Unit(name string, shard int) string { return name + "/" + strconv.Itoa(shard) }
