package catalog

func Families() []Family { return append([]Family(nil), families...) }
