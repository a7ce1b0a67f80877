package source

// Mark is a place in a partition that a consumer group keeps, with a short text of the consumer's own.
type Mark struct {
	Topic     string
	Partition int32
	Position
	Note string
}
