package cubbypb

// TurnedAway is the reason of the google.rpc.ErrorInfo that comes with a [Refusal] when a
// call was not let in, so that none of its requests was read.
const TurnedAway = "TURNED_AWAY"
