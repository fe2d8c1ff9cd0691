package includescan

// FollowAll adds every header under dir, and all that those can include.
func (s *Scanner) FollowAll(dir string) error { return s.addHeadersUnder(dir, 0) }
