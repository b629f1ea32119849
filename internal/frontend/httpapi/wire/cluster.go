package wire

import "time"

// BackupType is the content type of the reply of GET /v1/backup.
const BackupType = "application/octet-stream"

// Cluster is the reply of GET /v1/cluster.
type Cluster struct {
	Instance string  `json:"instance" doc:"The id of the store."`
	Nodes    []Node  `json:"nodes" doc:"The living nodes, oldest first. An embedded broker is the only one."`
	Shards   []Shard `json:"shards" doc:"Every shard, in order."`
}

// A Node is one broker process.
type Node struct {
	ID       string    `json:"id" doc:"A node of a cluster has a new one each time that it starts."`
	Address  string    `json:"address" doc:"Where other nodes reach it; empty for an embedded broker."`
	Version  string    `json:"version" doc:"Its release of Cubby."`
	State    string    `json:"state" enum:"active,leaving,isolated" doc:"Whether it serves, is about to stop, or cannot be reached by its peers."`
	JoinedAt time.Time `json:"joined_at" doc:"When it joined."`
	Self     bool      `json:"self" doc:"Whether it is the one that answered."`
	Shards   []int     `json:"shards" doc:"The shards that it owns."`
}

// A Shard says which node has one slice of the mailboxes.
type Shard struct {
	ID   int    `json:"id" doc:"Its number, from 0."`
	Node string `json:"node" doc:"The id of its owner; empty while it has none."`
	Term uint64 `json:"term" doc:"Rises each time that a node takes it."`
}
