package soak

// An Order is what the test has the broker's process do. Each is a line of JSON on its
// input, and is answered with a [Report] on its output.
type Order struct {
	Verb Verb
	N    int64
}

// A Verb is a kind of order.
type Verb string

// The verbs. The first three save what is left of the disk, and end the process.
const (
	CutPower  Verb = "cut power"  // only what was synced is left
	TearPower Verb = "tear power" // and a random part of the rest
	Stop      Verb = "stop"       // a clean shutdown, and then a power cut
	FailSyncs Verb = "fail syncs" // one in N; 0 is none
	SetFree   Verb = "set free"   // N bytes
	SetClock  Verb = "set clock"  // N seconds ahead of the machine's
	Measure   Verb = "measure"
	Count     Verb = "count" // only answers
	Dump      Verb = "dump"  // logs the goroutines
)

// A Report describes the broker's process.
type Report struct {
	HTTP, GRPC, MQTT string
	FailedSyncs      int64
	Usage            Usage // only after Measure
}
