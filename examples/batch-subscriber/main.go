// Command batch-subscriber stores sensor readings from an MQTT 5 broker in PostgreSQL, with
// one commit for each batch. It acks only after the commit, so it may be killed at any time.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cubbymq/cubby/mqttack"
)

// A crash between a commit and its acks brings those messages again. The key makes that harmless.
const (
	schema = `CREATE TABLE IF NOT EXISTS readings (topic text, seq bigint, value float8 NOT NULL, PRIMARY KEY (topic, seq))`
	insert = `INSERT INTO readings SELECT * FROM unnest($1::text[], $2::bigint[], $3::float8[]) ON CONFLICT DO NOTHING`

	maxTopicBytes = 1024 // well within what PostgreSQL can index
)

func main() {
	broker := flag.String("broker", "127.0.0.1:1883", "the broker's host:port")
	filter := flag.String("filter", "sensors/#", "what to subscribe to")
	id := flag.String("id", "batch-subscriber", "the client id, which names the session")
	flag.Parse()
	if err := run(*broker, *filter, *id); err != nil {
		log.Fatal(err)
	}
}

func run(broker, filter, id string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(ctx, schema); err != nil {
		return err
	}

	config := mqttack.Config{
		ClientID: id,
		Filters:  []mqttack.Filter{{Topic: filter, QoS: 1}},
		OnError:  func(err error) { log.Print(err) },
	}
	sub, err := mqttack.SubscribeBatches(ctx, broker, config, mqttack.Batch{Size: 100, Wait: 20 * time.Millisecond},
		func(ctx context.Context, batch []*mqttack.Delivery) error { return store(ctx, db, batch) })
	if err != nil {
		return err
	}
	log.Print("subscribed to ", filter)

	select {
	case <-sub.Done():
		return sub.Err()
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return sub.Close(patience)
}

// store commits a batch. Returning nil acks it, and an error has it tried again.
func store(ctx context.Context, db *pgxpool.Pool, batch []*mqttack.Delivery) error {
	var (
		topics []string
		seqs   []int64
		values []float64
	)
	for _, d := range batch {
		var reading struct {
			Seq   *int64
			Value *float64
		}
		// No retry would store such a message, and it would hold up all the others.
		if json.Unmarshal(d.Payload, &reading) != nil || reading.Seq == nil || reading.Value == nil || len(d.Topic) > maxTopicBytes {
			log.Printf("refusing %.80q on %.80q", d.Payload, d.Topic)
			if err := d.AckWith(mqttack.Reason{Code: mqttack.PayloadFormatInvalid, Text: "not a reading"}); err != nil {
				return err
			}
			continue
		}
		topics, seqs, values = append(topics, d.Topic), append(seqs, *reading.Seq), append(values, *reading.Value)
	}
	_, err := db.Exec(ctx, insert, topics, seqs, values)
	return err
}
