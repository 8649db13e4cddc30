package helmchart_test

func aRollbackRemovesTheJob(s *site) {
	for revision, values := range []string{"values: {a: 1}", "values: {a: 2}"} {
		s.put(s.inline(showValues), values)
		s.runJob(installJob)
		s.awaitRevision(revision + 1)
	}
	s.OK("rollback", "app", "-n", s.Namespace)
	s.shown.Expect(shownValues, `{"a":1}`)
	s.awaitNoJobs()

	s.OK("resume", "app", "-n", s.Namespace, "--record-only")
	s.runJob(installJob)
	s.awaitRevision(4)
	s.shown.Expect(shownValues, `{"a":2}`)
}
