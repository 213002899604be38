package scenario

import (
	"testing"

	"golang.org/x/sync/errgroup"
)

// lanes is how many scenarios run at once. They mostly wait for timeouts, so
// it does not follow the number of processors as t.Parallel would.
const lanes = 4

// Run runs every scenario on an engine, each as a subtest.
func Run(t *testing.T, e Engine) {
	var running errgroup.Group
	running.SetLimit(lanes)
	for _, s := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"LargeCopySendsLittleTwice", e.largeCopySendsLittleTwice},
		{"SlowLinkTripsNoGuard", e.slowLinkTripsNoGuard},
		{"GuardResumesStalledCopyAtCursor", e.guardResumesStalledCopyAtCursor},
		{"StalledCopyStaysWedgedWithoutItsGuard", e.stalledCopyStaysWedgedWithoutItsGuard},
		{"ReloadRetunesArmedGuard", e.reloadRetunesArmedGuard},
		{"SilenceAtCopyStartGetsTheWideThreshold", e.silenceAtCopyStartGetsTheWideThreshold},
		{"GuardResumesStalledStream", e.guardResumesStalledStream},
		{"StalledStreamStaysWedgedWithoutItsGuard", e.stalledStreamStaysWedgedWithoutItsGuard},
		{"BlackHoleIsNoticedWithoutAClose", e.blackHoleIsNoticedWithoutAClose},
		{"LinkCutMoreOftenThanACopyTakes", e.linkCutMoreOftenThanACopyTakes},
		{"BlockedDatabaseIsNotBlamedOnThePeer", e.blockedDatabaseIsNotBlamedOnThePeer},
		{"PrimaryKilledWhileStandbyIsBlocked", e.primaryKilledWhileStandbyIsBlocked},
		{"LastCommitArrivesUnprompted", e.lastCommitArrivesUnprompted},
		{"RestartSendsOnlyWhatChanged", e.restartSendsOnlyWhatChanged},
		{"RestartsInMidCopyConverge", e.restartsInMidCopyConverge},
		{"ManyStandbysDoNotHoldEachOtherUp", e.manyStandbysDoNotHoldEachOtherUp},
		{"ForeignDatabaseNeedsOverwrite", e.foreignDatabaseNeedsOverwrite},
		{"OtherClusterIsRefused", e.otherClusterIsRefused},
		{"FollowingItselfIsRefused", e.followingItselfIsRefused},
		{"SecondAgentExitsAndNamesTheFirst", e.secondAgentExitsAndNamesTheFirst},
	} {
		running.Go(func() error {
			t.Run(s.name, s.run)
			return nil
		})
	}
	_ = running.Wait()
}
