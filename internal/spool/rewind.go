package spool

// Rewind has Next start again at the oldest file.
func (s *Spool) Rewind() {
	s.scanner.close()
	s.passed, s.at = 0, 0
}
