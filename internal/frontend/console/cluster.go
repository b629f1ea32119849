package console

func (c *call) clusterPage() error {
	cluster, err := c.broker.Cluster(c.ctx)
	if err != nil {
		return err
	}
	return c.show("cluster", page{Title: "Cluster", Section: "cluster", Live: "/console/cluster", Data: cluster})
}
