package scenario

import (
	"testing"

	"golang.org/x/sync/errgroup"
)

// lanes is how many scenarios run at once. They mostly wait for timeouts, so
// it does not follow the number of processors as t.Parallel would.
const lanes = 4

type scenario struct {
	name string
	run  func(*testing.T)
}

// Run runs every scenario of replication on an engine, each as a subtest.
func Run(t *testing.T, e Engine) {
	runAll(t, []scenario{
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
		{"BadPathsAreRetriedUntilMended", e.badPathsAreRetriedUntilMended},
		{"FullDataDirectoryStopsAndResumes", e.fullDataDirectoryStopsAndResumes},
		{"FullDiskUnderTheReplicaStopsAndResumes", e.fullDiskUnderTheReplicaStopsAndResumes},
		{"NewNamesAndFileTimesChangeNothing", e.newNamesAndFileTimesChangeNothing},
		{"StepsOfTheClockChangeNothing", e.stepsOfTheClockChangeNothing},
		{"HugeTransactionArrivesInBoundedMemory", e.hugeTransactionArrivesInBoundedMemory},
		{"ManyStandbysDoNotHoldEachOtherUp", e.manyStandbysDoNotHoldEachOtherUp},
		{"ForeignDatabaseNeedsOverwrite", e.foreignDatabaseNeedsOverwrite},
		{"OtherClusterIsRefused", e.otherClusterIsRefused},
		{"FollowingItselfIsRefused", e.followingItselfIsRefused},
		{"SecondAgentExitsAndNamesTheFirst", e.secondAgentExitsAndNamesTheFirst},
	})
}

// RunFailover runs every scenario of failover on an engine, each as a subtest.
func RunFailover(t *testing.T, f Failover) {
	runAll(t, []scenario{
		{"QuietClusterHasNoEvents", f.quietClusterHasNoEvents},
		{"StandbyThatIsCutOffCausesNoFailover", f.standbyThatIsCutOffCausesNoFailover},
		{"SecondFailureConverges", f.secondFailureConverges},
		{"OnlyALongFreezeCausesAFailover", f.onlyALongFreezeCausesAFailover},
		{"KilledPrimaryIsReplacedOnceAndRejoins", f.killedPrimaryIsReplacedOnceAndRejoins},
		{"IsolatedPrimaryStopsBeforeAnotherStarts", f.isolatedPrimaryStopsBeforeAnotherStarts},
		{"PrimaryWithoutItsDatabaseResigns", f.primaryWithoutItsDatabaseResigns},
		{"WritesThatNeverLeftAreNotLostSilently", f.writesThatNeverLeftAreNotLostSilently},
		{"WipedFirstNodeNeverLeads", f.wipedFirstNodeNeverLeads},
		{"RemovedMemberJoinsAgain", f.removedMemberJoinsAgain},
		{"WitnessCompletesACluster", f.witnessCompletesACluster},
		{"HAProxyFollowsThePrimary", f.haproxyFollowsThePrimary},
		{"SwitchoverOfTwoLosesNothing", f.switchoverOfTwoLosesNothing},
		{"ForceReplacesAPrimaryThatIsGone", f.forceReplacesAPrimaryThatIsGone},
	})
}

func runAll(t *testing.T, scenarios []scenario) {
	var running errgroup.Group
	running.SetLimit(lanes)
	for _, s := range scenarios {
		running.Go(func() error {
			t.Run(s.name, s.run)
			return nil
		})
	}
	_ = running.Wait()
}
