package broker

import (
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// PropertyList is for a protocol whose properties have no order. It sorts them by name, or a
// retry could look like another message under the same id, and be refused as a conflict.
func PropertyList(properties map[string]string) []mailbox.Property {
	if len(properties) == 0 {
		return nil
	}
	list := make([]mailbox.Property, 0, len(properties))
	for key, value := range properties {
		list = append(list, mailbox.Property{Key: key, Value: value})
	}
	slices.SortFunc(list, func(a, b mailbox.Property) int { return strings.Compare(a.Key, b.Key) })
	return list
}

// PropertyMap is for a protocol that has no repeated names. Of those, it keeps the last.
func PropertyMap(list []mailbox.Property) map[string]string {
	if len(list) == 0 {
		return nil
	}
	properties := make(map[string]string, len(list))
	for _, property := range list {
		properties[property.Key] = property.Value
	}
	return properties
}
