package httpapi

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/exchange"
)

// reportTimeout keeps a stuck shard from failing a scrape.
const reportTimeout = 3 * time.Second

// figures collects the broker's figures for one scrape. While they are not to be
// had it leaves them out, so that the other metrics still tell what is going on.
type figures struct {
	ctx    context.Context
	broker *broker.Broker
	logger *slog.Logger
}

// Describe declares nothing, which makes this an unchecked collector.
func (figures) Describe(chan<- *prometheus.Desc) {}

// Collect sends the figures of every topic, group and lane.
func (f figures) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(f.ctx, reportTimeout)
	defer cancel()
	topics, err := f.broker.Report(ctx)
	if err != nil {
		f.logger.Warn("metrics lack the figures of topics and groups", "error", err)
	}
	ready := err == nil && f.broker.Ready() == nil
	series{out: out}.gauge("cubby_ready", "1 while every shard serves and the broker is not shutting down.", oneIf(ready))
	if sessions, err := f.broker.SessionFigures(ctx); err == nil { // a shard that is down has been logged
		collectSessions(series{out: out}, sessions)
	}
	for _, topic := range topics {
		collectTopic(series{out, prometheus.Labels{"topic": topic.Name}}, topic.Stats)
		for group, stats := range topic.Groups {
			collectGroup(series{out, prometheus.Labels{"topic": topic.Name, "group": group}}, stats)
			for _, lane := range topic.Lanes[group] {
				collectLane(series{out, prometheus.Labels{"topic": topic.Name, "group": group, "lane": lane.Name}}, lane)
			}
		}
	}
}

func collectSessions(s series, mqtt exchange.Figures) {
	s.gauge("cubby_mqtt_sessions", "MQTT sessions stored.", float64(mqtt.Sessions))
	s.gauge("cubby_mqtt_connected", "MQTT sessions that have a connection.", float64(mqtt.Connected))
	s.gauge("cubby_mqtt_retained", "Retained messages.", float64(mqtt.Retained))
	s.counter("cubby_mqtt_expired_total", "Queued messages whose expiry interval passed.", mqtt.Expired)
	s.counter("cubby_mqtt_abandoned_total", "Queued messages whose session or shared subscription ended.", mqtt.Abandoned)
	s.counter("cubby_mqtt_overflowed_total", "Wills, and messages of QoS 0, that met a limit.", mqtt.Overflowed)
	s.counter("cubby_mqtt_declined_total", "Messages that a client refused, or that were too large for it.", mqtt.Declined)
}

func collectTopic(s series, stats broker.TopicStats) {
	s.gauge("cubby_topic_mailboxes", "Mailboxes that exist.", float64(stats.Mailboxes))
	s.gauge("cubby_topic_messages", "Messages stored.", float64(stats.Messages))
	s.gauge("cubby_topic_bytes", "Bytes stored.", float64(stats.Bytes))
	s.gauge("cubby_topic_held", "Messages that are delayed or in an open transaction.", float64(stats.Held))
	s.counter("cubby_topic_sent_total", "Messages accepted.", stats.Sent)
	s.counter("cubby_topic_sent_bytes_total", "Bytes accepted.", stats.SentBytes)
	s.counter("cubby_topic_supersedes_total", "Supersedes accepted.", stats.Supersedes)
	s.counter("cubby_topic_steers_total", "Steers accepted.", stats.Steers)
	s.counter("cubby_topic_withdrawn_total", "Messages withdrawn.", stats.Withdrawn)
	s.counter("cubby_topic_expired_mailboxes_total", "Mailboxes deleted for being idle.", stats.ExpiredMailboxes)
	s.counter("cubby_topic_lost_to_expiry_total", "Unsettled messages removed by expiry.", stats.LostToExpiry)
	s.counter("cubby_topic_lost_to_retention_total", "Unsettled messages removed by retention.", stats.LostToRetention)
	s.counter("cubby_topic_lost_to_deletion_total", "Unsettled messages removed by deleting their mailbox.", stats.LostToDeletion)
	s.counter("cubby_topic_recalled_total", "Delayed messages recalled.", stats.Recalled)
	s.counter("cubby_topic_rolled_back_total", "Transactions rolled back.", stats.RolledBack)
	s.counter("cubby_topic_abandoned_transactions_total", "Transactions given up for staying open.", stats.AbandonedTransactions)
}

func collectGroup(s series, stats broker.GroupStats) {
	s.gauge("cubby_group_backlog", "Unsettled messages, those in flight included.", float64(stats.Backlog))
	s.gauge("cubby_group_ready_mailboxes", "Mailboxes that have work and nothing in flight.", float64(stats.ReadyMailboxes))
	s.gauge("cubby_group_in_flight", "Messages leased.", float64(stats.InFlight))
	s.gauge("cubby_group_oldest_ready_age_seconds", "The wait of the longest-waiting ready mailbox.", stats.OldestReadyAge.Seconds())
	s.gauge("cubby_group_dead_letters", "Dead letters stored.", float64(stats.DeadLetters))
	s.gauge("cubby_group_consumers", "Consumers present.", float64(stats.Consumers))
	s.counter("cubby_group_delivered_total", "Deliveries made.", stats.Delivered)
	s.counter("cubby_group_acked_total", "Deliveries acked.", stats.Acked)
	s.counter("cubby_group_nacked_total", "Deliveries nacked.", stats.Nacked)
	s.counter("cubby_group_lapsed_total", "Leases that ran out.", stats.Lapsed)
	s.seconds("cubby_group_wait_seconds_total", "The time from send to delivery, summed over deliveries.", stats.WaitedMicroseconds)
	s.seconds("cubby_group_work_seconds_total", "The time from delivery to ack, summed over acks.", stats.WorkedMicroseconds)
	s.counter("cubby_group_superseded_total", "Messages skipped by a supersede.", stats.Superseded)
	s.counter("cubby_group_skipped_total", "Messages skipped by an operator or a start option.", stats.Skipped)
	s.counter("cubby_group_filtered_total", "Messages rejected by a filter.", stats.Filtered)
	s.counter("cubby_group_expired_total", "Messages skipped because their ttl had passed.", stats.Expired)
	s.counter("cubby_group_dead_lettered_total", "Messages dead-lettered.", stats.DeadLettered)
}

func collectLane(s series, lane broker.Lane) {
	s.gauge("cubby_lane_consumers", "Named consumers present.", float64(lane.Consumers))
	s.gauge("cubby_lane_vacant", "1 while the lane's fallback is in force.", oneIf(lane.Vacant))
	s.gauge("cubby_lane_waiting", "Ready mailboxes, or on an unordered topic messages, known to be for the lane.", float64(lane.Waiting))
	s.gauge("cubby_lane_unsorted", "The group's ready work whose lane is not known yet; the same for each of its lanes.", float64(lane.Unsorted))
	s.gauge("cubby_lane_in_flight", "Messages leased.", float64(lane.InFlight))
	s.counter("cubby_lane_delivered_total", "Deliveries made.", lane.Delivered)
	s.counter("cubby_lane_acked_total", "Deliveries acked.", lane.Acked)
	s.counter("cubby_lane_nacked_total", "Deliveries nacked.", lane.Nacked)
	s.counter("cubby_lane_lapsed_total", "Leases that ran out.", lane.Lapsed)
	s.counter("cubby_lane_filtered_total", "Messages rejected by the lane's filter.", lane.Filtered)
	s.counter("cubby_lane_dead_lettered_total", "Messages dead-lettered.", lane.DeadLettered)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// series sends metrics that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.GaugeValue, value)
}

func (s series) counter(name, help string, value int64) { s.total(name, help, float64(value)) }

func (s series) seconds(name, help string, microseconds int64) {
	s.total(name, help, float64(microseconds)/1e6)
}

func (s series) total(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), prometheus.CounterValue, value)
}
