package httpapi

import (
	"time"

	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
	"github.com/cubbymq/cubby/internal/patch"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// convertAll converts each item of a list.
func convertAll[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func convertSetting[From, To any](setting wire.Setting[From], convert func(From) To) patch.Field[To] {
	if setting.Value == nil {
		return patch.Field[To]{Given: setting.Given}
	}
	return patch.Set(convert(*setting.Value))
}

func toDuration(span wire.Duration) time.Duration { return time.Duration(span) }

func durationOr(given *wire.Duration, otherwise time.Duration) time.Duration {
	if given == nil {
		return otherwise
	}
	return time.Duration(*given)
}

func keyword[T ~string](text string) T { return T(plaintext.Keyword(text)) }
